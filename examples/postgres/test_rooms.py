from datetime import date

import psycopg
import pytest
from rooms import SCHEMA, book


@pytest.fixture
def database():
    with psycopg.connect() as connection:
        connection.execute(SCHEMA)
        assert book(connection, "attic", date(2030, 5, 1), date(2030, 5, 4))
        yield connection
        connection.rollback()


def test_a_night_cannot_be_booked_twice(database):
    assert not book(database, "attic", date(2030, 5, 3), date(2030, 5, 6))


def test_a_guest_may_arrive_on_the_day_that_another_leaves(database):
    assert book(database, "attic", date(2030, 5, 4), date(2030, 5, 6))


def test_another_room_is_free(database):
    assert book(database, "garden", date(2030, 5, 1), date(2030, 5, 4))
