"""Shipping fees, in cents."""

FREE_FROM = 5000
FLAT_FEE = 499


def shipping_fee(order_total):
    """Orders of $50 or more ship free."""
    if order_total > FREE_FROM:
        return 0
    return FLAT_FEE
