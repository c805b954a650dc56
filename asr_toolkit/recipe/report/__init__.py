"""An experiment's report.html: one page that needs no other file, no script and no network."""
