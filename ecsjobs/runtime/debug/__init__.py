"""Running a frame one system at a time, and watching an entity change."""
