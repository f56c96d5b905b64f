CREATE TABLE meetings (
    id TEXT PRIMARY KEY,
    room TEXT NOT NULL,
    title TEXT,
    -- Milliseconds since 1970, and then the meeting's length.
    started INTEGER NOT NULL,
    millis INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    failure TEXT,
    viewer_token TEXT NOT NULL,
    -- One entry or phrase a line.
    vocabulary TEXT NOT NULL,
    agenda TEXT NOT NULL
) STRICT;
CREATE INDEX meetings_by_start ON meetings (started, id);

-- The events that still hold, as clients get them. Only an utterance has a text.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    meeting TEXT NOT NULL REFERENCES meetings ON DELETE CASCADE,
    text TEXT,
    json TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_meeting ON events (meeting);

CREATE VIRTUAL TABLE search USING fts5 (
    text, content = events, content_rowid = seq, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0
);
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER event_added AFTER INSERT ON events WHEN new.text IS NOT NULL BEGIN
    INSERT INTO search (rowid, text) VALUES (new.seq, new.text);
END;
CREATE TRIGGER event_removed AFTER DELETE ON events WHEN old.text IS NOT NULL BEGIN
    INSERT INTO search (search, rowid, text) VALUES ('delete', old.seq, old.text);
END;

CREATE TABLE rooms (name TEXT PRIMARY KEY, off_record INTEGER NOT NULL, screen_token TEXT) STRICT;

-- The highest number stored, which outlives its meeting.
CREATE TABLE numbering (seq INTEGER NOT NULL) STRICT;
INSERT INTO numbering VALUES (0);
