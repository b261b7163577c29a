"""One module per part of the page. Each turns a `Study` into blocks."""
