//! Who is alive, who leads and where meta is.
