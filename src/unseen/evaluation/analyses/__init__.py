"""What is built on the core: the result's tables, the sensitivity map, the rehearsal, learned policies."""
