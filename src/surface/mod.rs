//! Range images and their surface features.
