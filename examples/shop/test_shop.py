"""What the shop does when DNS fails, and where its look-ups go."""

import pytest


def test_the_standby_is_left_alone_while_all_is_well(shop, cluster_dns):
    assert shop("/stock")["ok"] == "db-0"
    cluster_dns.assert_looked_up("db-0.db")
    cluster_dns.assert_not_looked_up("db-1.db")
    cluster_dns.assert_nothing_failed()


def test_an_outage_of_the_database_is_reported_and_ends(shop, cluster_dns):
    with cluster_dns.fault("svc/db", rcode="SERVFAIL"):
        assert "error" in shop("/stock")
    assert shop("/stock")["ok"] == "db-0"


def test_the_standby_takes_over_for_one_failed_look_up(shop, cluster_dns):
    cluster_dns.fault("db-0.db", rcode="SERVFAIL", count=1)
    assert [shop("/stock")["ok"] for _ in range(2)] == ["db-1", "db-0"]


def test_the_shop_follows_a_failover(shop, cluster_dns):
    cluster_dns.add_record("db-0.db CNAME db-1.db")
    assert shop("/stock")["ok"] == "db-1"


def test_slow_dns_makes_the_shop_late_but_not_wrong(shop, cluster_dns):
    with cluster_dns.fault("db-0.db", delay="1s"):
        reply = shop("/stock")
    assert reply["ok"] == "db-0"
    assert reply["seconds"] >= 1


def test_a_payment_stays_in_the_cluster(shop, cluster_dns):
    cluster_dns.add_record("api.pay.example CNAME mock")
    assert shop("/pay")["ok"] == "paid"
    cluster_dns.assert_nothing_outside()


def test_without_the_mock_it_would_leak(shop, cluster_dns):
    cluster_dns.fault(outside=True, rcode="NXDOMAIN")
    assert "error" in shop("/pay")
    with pytest.raises(AssertionError, match=r"Pod/shop .* api\.pay\.example"):
        cluster_dns.assert_nothing_outside()
