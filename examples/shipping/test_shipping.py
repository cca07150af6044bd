from shipping import shipping_fee


def test_a_small_order_pays_the_flat_fee():
    assert shipping_fee(4999) == 499


def test_an_order_of_exactly_fifty_dollars_ships_free():
    assert shipping_fee(5000) == 0


def test_a_large_order_ships_free():
    assert shipping_fee(12000) == 0
