//! The bearer tokens of the operator and of readers' links.

/// Returns 128 random bits in hexadecimal.
pub fn generate_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    hex::encode(bytes)
}

/// Returns whether `token` is not empty and has only the characters that RFC 6750 allows in a bearer token.
pub fn is_bearer_token(token: &str) -> bool {
    !token.is_empty()
        && token.chars().all(|character| character.is_ascii_alphanumeric() || "-._~+/=".contains(character))
}
