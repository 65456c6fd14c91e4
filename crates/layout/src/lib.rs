//! Descriptions of scattered data, and fast copies between them.
