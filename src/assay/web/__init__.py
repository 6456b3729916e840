"""The pages that assay serves."""
