"""The cache directive."""

from dataclasses import dataclass, field

from corepy import Directive, Zones, parse_integer

MIN_CAPACITY = 1024
MAX_SERVFAIL_SECONDS = 300
_MAX_TTL = 2**31 - 1


@dataclass
class Limits:
    """For successes, or for denials."""

    max_ttl: int
    min_ttl: int = 5
    capacity: int = 9984
    disabled: Zones = field(default_factory=Zones)


@dataclass
class Prefetch:
    hits: int
    gap: float
    percent: int


@dataclass
class Stale:
    seconds: float
    verify: bool
    verify_timeout: float
    ttl: int
    recheck: float
    prefer_positive: bool = False


@dataclass
class Settings:
    zones: Zones
    success: Limits
    denial: Limits
    servfail: int = 5
    keep_ttl: bool = False
    prefetch: Prefetch | None = None
    stale: Stale | None = None


def read_settings(directive: Directive, block_zones: Zones) -> Settings:
    has_ttl = bool(directive.args) and directive.args[0].lstrip("+-").isdecimal()
    ttl = directive.integer(0, low=1, high=_MAX_TTL) if has_ttl else None
    zones = directive.zones(int(has_ttl), block_zones)
    settings = Settings(zones, Limits(ttl or 3600), Limits(ttl or 1800))
    limits = {"success": settings.success, "denial": settings.denial}
    for option in directive.known_options(
        *limits, "prefetch", "serve_stale", "serve_stale_policy", "servfail", "disable", "keepttl"
    ):
        match option.name:
            case "success" | "denial":
                _read_limits(option, limits[option.name])
            case "disable":
                kind = limits[option.choice(0, limits)]
                kind.disabled = Zones([*kind.disabled, *option.zones(1, ["."])])
            case "prefetch":
                option.expect(1, 3, "AMOUNT [DURATION [PERCENTAGE%]]")
                hits, percent = option.integer(0), option.value(2, _parse_percentage, 10)
                settings.prefetch = (
                    Prefetch(hits, option.duration(1, 60), percent) if hits else None
                )
            case "serve_stale":
                settings.stale = _read_stale(option)
            case "servfail":
                option.expect(1, usage="DURATION")
                if (seconds := option.duration()) > MAX_SERVFAIL_SECONDS:
                    raise option.error("the duration may be 5m at most")
                settings.servfail = round(seconds)
            case "keepttl":
                option.expect(0)
                settings.keep_ttl = True
    if policy := directive.option("serve_stale_policy"):
        policy.expect(1, usage="prefer_positive")
        policy.choice(0, ["prefer_positive"])
        if settings.stale is None:
            raise policy.error("it has no effect without serve_stale", "add serve_stale")
        settings.stale.prefer_positive = True
    return settings


def _read_limits(option: Directive, limits: Limits) -> None:
    option.expect(1, 3, "CAPACITY [TTL [MINTTL]]")
    limits.capacity = max(option.integer(0), MIN_CAPACITY)
    limits.max_ttl = option.integer(1, limits.max_ttl, low=1, high=_MAX_TTL)
    limits.min_ttl = option.integer(2, limits.min_ttl, high=_MAX_TTL)


def _parse_percentage(text: str) -> int:
    if not text.endswith("%"):
        raise ValueError(f"{text!r} is not a percentage such as 10%")
    return parse_integer(text[:-1], 10, 90)


def _read_stale(option: Directive) -> Stale | None:
    verify = option.choice(1, ["immediate", "verify"], "immediate") == "verify"
    usage = "[DURATION] [immediate [TTL [RECHECK]] | verify [TIMEOUT [TTL [RECHECK]]]]"
    option.expect(0, 4 + verify, usage)
    ttl, recheck = option.duration(2 + verify, 0), option.duration(3 + verify, 0)
    if ttl != int(ttl) or ttl > _MAX_TTL:
        raise option.error("the response TTL must be a whole number of seconds")
    if recheck > MAX_SERVFAIL_SECONDS:
        raise option.error("the failure recheck may be 5m at most")
    seconds, timeout = option.duration(0, 3600), option.duration(2, 0) if verify else 0
    return Stale(seconds, verify, timeout, int(ttl), recheck) if seconds else None
