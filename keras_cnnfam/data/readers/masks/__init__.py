"""Reading masks: pictures that lie with the photos, or outlines in annotation files."""
