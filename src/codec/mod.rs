//! The `.koh` image codec.
