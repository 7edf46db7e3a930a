//! A client for the Talos API.
