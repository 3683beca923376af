"""The highest id that each table has given out. Links and audit events name ids, so none may be given out again."""

from collections.abc import Mapping

from django.db import connections


def read_sequences(using: str) -> dict[str, int]:
    """The highest id given out, by table name. A table that has never had a row may be missing."""
    connection = connections[using]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT relname, pg_sequence_last_value(objid) FROM pg_depend"
                " JOIN pg_sequence ON seqrelid = objid JOIN pg_class ON pg_class.oid = refobjid"
                " WHERE classid = 'pg_class'::regclass AND deptype = 'i' AND pg_table_is_visible(refobjid)"
            )
        elif cursor.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
            cursor.execute("SELECT name, seq FROM sqlite_sequence")
        return {table: last for table, last in cursor.fetchall() if last}


def advance_sequences(using: str, sequences: Mapping[str, int]) -> None:
    """Have each of these tables give out only higher ids."""
    connection = connections[using]
    current, tables = read_sequences(using), connection.introspection.table_names()
    with connection.cursor() as cursor:
        for table, last in sequences.items():
            if table not in tables or last <= current.get(table, 0):
                continue
            if connection.vendor == "postgresql":
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last])
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, last])
