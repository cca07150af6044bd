"""Bookings of rooms. The database itself refuses two that overlap."""

from datetime import date

import psycopg

SCHEMA = """
CREATE EXTENSION btree_gist;
CREATE TABLE bookings (
    room   text NOT NULL,
    nights daterange NOT NULL,
    EXCLUDE USING gist (room WITH =, nights WITH &&)
)
"""


def book(database: psycopg.Connection, room: str, arrival: date, departure: date) -> bool:
    """Whether the room was free."""
    insert = "INSERT INTO bookings VALUES (%s, daterange(%s, %s)) ON CONFLICT DO NOTHING"
    return database.execute(insert, (room, arrival, departure)).rowcount == 1
