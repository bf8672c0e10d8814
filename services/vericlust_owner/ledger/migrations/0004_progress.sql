-- How far each open job's checkpoint has come, for its status.
ALTER TABLE checkpoints ADD COLUMN progress BLOB;
