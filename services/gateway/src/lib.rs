//! One stateless address for the whole API.
