-- The vocabulary entries and the agenda's key phrases for a room's next meeting, one a line.
ALTER TABLE rooms ADD COLUMN vocabulary TEXT NOT NULL DEFAULT '';
ALTER TABLE rooms ADD COLUMN agenda TEXT NOT NULL DEFAULT '';
