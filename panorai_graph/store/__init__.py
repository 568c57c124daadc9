"""The versioned graph: Parquet files, a SQLite catalog and DuckDB views over them."""
