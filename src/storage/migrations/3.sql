-- What a running meeting needs to go on after a restart. Both rows are deleted when it ends.
CREATE TABLE checkpoints (
    meeting TEXT PRIMARY KEY REFERENCES meetings ON DELETE CASCADE,
    -- Whether a remote source created the room, which is then not in the settings.
    is_dynamic_room INTEGER NOT NULL,
    -- A JSON array of the open utterances, cut down to their stable words.
    partials TEXT NOT NULL
) STRICT;

-- The speakers' embeddings, which change less often than the partials.
CREATE TABLE speaker_checkpoints (
    meeting TEXT PRIMARY KEY REFERENCES meetings ON DELETE CASCADE,
    speakers BLOB NOT NULL
) STRICT;
