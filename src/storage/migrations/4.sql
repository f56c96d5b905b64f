-- The voices that a person has asked to remember: one row for each name and speaker model.
CREATE TABLE voices (
    name TEXT NOT NULL,
    -- The SHA-256 of the model's file. An embedding means nothing to another model.
    model TEXT NOT NULL,
    -- The duration of the speech, and its centroid as little-endian 32-bit floats.
    seconds REAL NOT NULL,
    embedding BLOB NOT NULL,
    PRIMARY KEY (name, model)
) STRICT;
