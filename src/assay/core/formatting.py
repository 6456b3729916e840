"""Numbers as text for people."""


def percent(rate: float, decimals: int = 1) -> str:
    """Rounding never turns "nearly all" into 100%, nor "a few" into 0%."""
    while decimals < 6 and 1e-9 < rate < 1 - 1e-9 and round(rate * 100, decimals) in (0, 100):
        decimals += 1
    return f"{round(rate * 100, decimals):.10g}%"


def dollars(amount: float) -> str:
    if amount >= 0.1 or amount == 0:
        return f"${amount:,.2f}"
    return "$" + f"{float(f'{amount:.2g}'):.10f}".rstrip("0")


def seconds(duration: float) -> str:
    if duration < 1:
        return f"{duration * 1000:.0f} ms" if duration >= 0.001 or not duration else "<1 ms"
    if duration < 120:
        return f"{duration:.1f} s" if duration < 10 else f"{duration:.0f} s"
    if duration < 2 * 3600:
        return f"{duration / 60:.0f} min"
    return f"{duration / 3600:.0f} h" if duration < 2 * 86400 else f"{duration / 86400:.0f} days"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
