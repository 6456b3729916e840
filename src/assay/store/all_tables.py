from assay.store import label_tables, monitor_tables, production_tables, tables

ALL_TABLES = {
    table.name: table for family in (tables, label_tables, monitor_tables, production_tables) for table in family.TABLES
}
