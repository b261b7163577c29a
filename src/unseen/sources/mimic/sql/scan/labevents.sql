SELECT subject_id, variable, time, value FROM readings_of('raw');
