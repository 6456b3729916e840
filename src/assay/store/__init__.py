"""Parquet tables on a local folder or S3."""
