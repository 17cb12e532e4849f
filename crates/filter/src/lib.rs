//! HBase's filters and filter language.
