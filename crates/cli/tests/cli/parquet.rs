//! The Parquet export.
