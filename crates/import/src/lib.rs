//! Loads CSV and TSV files into Staffa.
