"""The numbers of the protocol and their names."""

QR, OPCODE, AA, TC, RD, RA, AD, CD = 0x8000, 0x7800, 0x400, 0x200, 0x100, 0x80, 0x20, 0x10
HEADER_SIZE = 12
MAX_MESSAGE = 65535
MIN_UDP_SIZE = 512
MAX_TTL = 2**32 - 1

A, NS, CNAME, SOA, MX, AAAA, OPT = 1, 2, 5, 6, 15, 28, 41
IN = 1
NSID, EXPIRE, COOKIE, KEEPALIVE, PADDING, EXTENDED_ERROR = 3, 9, 10, 11, 12, 15


class WireError(ValueError):
    """A peer sent bytes that are not a DNS message."""


class Names(dict[int, str]):
    """Number to name; a number without one is spelled as in RFC 3597."""

    def __init__(self, prefix: str, known: str) -> None:
        pairs = (entry.split("=") for entry in known.split())
        super().__init__((int(number), name) for name, number in pairs)
        self.prefix = prefix

    def __missing__(self, number: int) -> str:
        return f"{self.prefix}{number}"


class Numbers(dict[str, int]):
    """Name to number, in any letter case. An unknown name is a ValueError."""

    def __init__(self, names: Names, what: str, limit: int = 0xFFFF) -> None:
        super().__init__((name, number) for number, name in names.items())
        self._prefix, self._what, self._limit = names.prefix, what, limit

    def __missing__(self, name: str) -> int:
        upper = str(name).upper()
        if upper in self:
            return self[upper]
        digits = upper.removeprefix(self._prefix)
        if digits != upper and digits.isdecimal() and int(digits[:9]) <= self._limit:
            return int(digits)
        raise ValueError(f"{name!r} is not a DNS {self._what}")


TYPE_NAMES = Names(
    "TYPE",
    """A=1 NS=2 MD=3 MF=4 CNAME=5 SOA=6 MB=7 MG=8 MR=9 NULL=10 WKS=11 PTR=12 HINFO=13 MINFO=14
    MX=15 TXT=16 RP=17 AFSDB=18 X25=19 ISDN=20 RT=21 NSAP-PTR=23 SIG=24 KEY=25 PX=26 GPOS=27 AAAA=28
    LOC=29 NXT=30 SRV=33 NAPTR=35 KX=36 CERT=37 DNAME=39 OPT=41 APL=42 DS=43 SSHFP=44 IPSECKEY=45
    RRSIG=46 NSEC=47 DNSKEY=48 DHCID=49 NSEC3=50 NSEC3PARAM=51 TLSA=52 SMIMEA=53 HIP=55 CDS=59
    CDNSKEY=60 OPENPGPKEY=61 CSYNC=62 ZONEMD=63 SVCB=64 HTTPS=65 SPF=99 NID=104 L32=105 L64=106
    LP=107 EUI48=108 EUI64=109 TKEY=249 TSIG=250 IXFR=251 AXFR=252 MAILB=253 MAILA=254 ANY=255
    URI=256 CAA=257 AVC=258 AMTRELAY=260 RESINFO=261 TA=32768 DLV=32769""",
)
CLASS_NAMES = Names("CLASS", "IN=1 CS=2 CH=3 HS=4 NONE=254 ANY=255")
RCODE_NAMES = Names(
    "RCODE",
    """NOERROR=0 FORMERR=1 SERVFAIL=2 NXDOMAIN=3 NOTIMP=4 REFUSED=5 YXDOMAIN=6 YXRRSET=7 NXRRSET=8
    NOTAUTH=9 NOTZONE=10 BADVERS=16 BADKEY=17 BADTIME=18 BADMODE=19 BADNAME=20 BADALG=21
    BADTRUNC=22 BADCOOKIE=23""",
)
TYPES = Numbers(TYPE_NAMES, "type")
CLASSES = Numbers(CLASS_NAMES, "class")
RCODES = Numbers(RCODE_NAMES, "response code", limit=0xFFF)
RCODES["BADSIG"] = RCODES["BADVERS"]
