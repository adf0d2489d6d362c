"""The three SQL engines behind one interface: `name`, `execute(statement)` and `insert(table, rows)`."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import duckdb
import psycopg
import pyarrow

INITDB = str(max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default="initdb"))


@contextmanager
def open_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:

        def insert(table, rows):
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

        yield SimpleNamespace(name="sqlite", execute=connection.execute, insert=insert)


@contextmanager
def open_duckdb():
    with duckdb.connect(config={"threads": 1}) as connection:

        def insert(table, rows):
            columns = {f"c{index}": list(cells) for index, cells in enumerate(zip(*rows, strict=True))}
            connection.register("incoming", pyarrow.table(columns))
            connection.execute(f"INSERT INTO {table} SELECT * FROM incoming")

        yield SimpleNamespace(name="duckdb", execute=connection.execute, insert=insert)


@contextmanager
def open_postgresql():
    """A server of its own, which listens only on a socket in a temporary folder."""
    programs = Path(shutil.which(INITDB)).parent
    with tempfile.TemporaryDirectory() as folder:
        account = {"user": "nobody"} if os.geteuid() == 0 else {}  # the server refuses to run as root
        if account:
            shutil.chown(folder, **account)

        def control(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **account)

        control("initdb", "--no-sync", "--auth=trust", "--username=kora", "--encoding=UTF8", "--locale=C")
        control("pg_ctl", "start", "-l", "log", "-o", f"-F -c listen_addresses= -k {folder} -p 5432")
        try:
            address = {"host": folder, "port": 5432, "user": "kora", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:

                def insert(table, rows):
                    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                        for row in rows:
                            copy.write_row(row)

                yield SimpleNamespace(name="postgresql", execute=connection.execute, insert=insert)
        finally:
            control("pg_ctl", "stop", "-m", "immediate")


ENGINES = {"sqlite": open_sqlite, "duckdb": open_duckdb, "postgresql": open_postgresql}
