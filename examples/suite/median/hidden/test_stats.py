from stats import median


def test_an_odd_count_gives_the_middle_value():
    assert median([3, 1, 2]) == 2


def test_an_even_count_gives_the_mean_of_the_middle_two():
    assert median([4, 1, 3, 2]) == 2.5


def test_the_list_is_left_alone():
    values = [2, 1]
    median(values)
    assert values == [2, 1]
