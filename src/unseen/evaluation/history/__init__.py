"""What a subject's past adds to the state. It is made into ordinary columns before anything is fitted."""
