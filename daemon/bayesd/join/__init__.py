"""Late labels. Events and labels meet by id in the join topic; a local store caches its open window."""
