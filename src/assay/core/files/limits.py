"""How much a file may hold. Each limit is far above real use, and input past it is refused at once."""

MEGABYTE = 1024 * 1024

# For files that are read whole. JSONL and Parquet stream, so they may be of any size.
MAX_FILE_BYTES = 512 * MEGABYTE
MAX_CELL_CHARACTERS = 16 * MEGABYTE
MAX_LINE_CHARACTERS = 4 * MAX_CELL_CHARACTERS
MAX_NESTING = 100
TOO_DEEP = f"the nesting is deeper than the limit of {MAX_NESTING} levels. Flatten it"
# Both count what each alias repeats.
MAX_YAML_NODES = 2_000_000
MAX_YAML_CHARACTERS = 256 * MEGABYTE
MAX_XLSX_INFLATED_BYTES = 256 * MEGABYTE
# The header is looked for among this many filled rows.
MAX_HEADER_SEARCH_ROWS = 50
