//! The rules for the names of rooms.

/// The limit for the name of a room or a speaker, and for a title.
pub const MAX_NAME_CHARS: usize = 200;
/// The room name that the meetings of uploaded files have.
pub const UPLOADS_ROOM: &str = "uploads";

pub fn is_valid_room_name(name: &str) -> bool {
    name.contains(char::is_alphanumeric)
        && !name.contains(char::is_control)
        && name.chars().count() <= MAX_NAME_CHARS
        && name != UPLOADS_ROOM
}
