//! Speech recognition: the acoustic model, the decoder, and the two passes that use them.

pub mod decode;
pub mod first_pass;
pub mod model;
pub mod second_pass;
