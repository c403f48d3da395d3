"""Size-bounded containers."""


def insert_bounded[K, V](items: dict[K, V], key: K, value: V, max_size: int) -> None:
    """Set `items[key]` to `value`, and remove the oldest entry if `items` then has more than `max_size`."""
    items[key] = value
    if len(items) > max_size:
        del items[next(iter(items))]
