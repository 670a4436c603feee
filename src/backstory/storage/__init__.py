"""SQL, migrations, backups and the indexes. The database is the truth."""
