import shutil
import subprocess
import time

import pytest
from confluent_kafka import Producer

from agent.config.kafka import KafkaConfig, SaslConfig, TlsConfig
from tests.servers.gateway import make_certificate
from tests.servers.kafka_gate import PASSWORD, TOKEN, USER, Gate
from tests.unit.sinks.kafka.test_protocol import read
from tests.unit.sinks.parcels import lines, parcel
from tests.waiting import wait_until

MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"]


@pytest.fixture
def server(tmp_path):
    return make_certificate(tmp_path, "server")


def login(mechanism, secret=None):
    if mechanism == "oauthbearer":
        return SaslConfig(mechanism=mechanism, token=secret or TOKEN)
    return SaslConfig(mechanism=mechanism, username=USER, password=secret or PASSWORD)


def test_mutual_tls_carries_records_only_when_both_sides_trust(broker, server, tmp_path, make_sink, attempt):
    client, stranger = make_certificate(tmp_path, "client"), make_certificate(tmp_path, "stranger")
    values = lines(5000, width=200)
    with Gate(broker, server, client[0]) as gate:

        def send(ca_file, own=(None, None)):
            tls = TlsConfig(ca_file=ca_file, cert_file=own[0], key_file=own[1])
            return attempt(make_sink(gate.address, "t", tls=tls), parcel(values))

        assert "certificate verify failed" in send(stranger[0], client)
        assert "certificate verify failed" in send(None, client)
        assert "cert_file" in send(server[0])
        assert "cert_file" in send(server[0], stranger)
        assert "No such file" in send(str(tmp_path / "absent"))
        assert attempt(make_sink(gate.address, "t"), parcel(values))
        assert not send(server[0], client)
    assert broker.values("t") == values


def test_a_trusted_certificate_for_another_name_is_refused(broker, server, make_sink, attempt):
    rename = ["-key", server[1], "-subj", "/CN=other", "-addext", "subjectAltName=DNS:other.invalid"]
    subprocess.run(["openssl", "req", "-x509", *rename, "-out", server[0]], check=True, capture_output=True)
    with Gate(broker, server) as gate:
        strict, lax = (TlsConfig(ca_file=server[0], verify_hostname=check) for check in (True, False))
        assert "mismatch" in attempt(make_sink(gate.address, "t", tls=strict), parcel([b"a"]))
        assert not attempt(make_sink(gate.address, "t", tls=lax), parcel([b"b"]))
    assert broker.values("t") == [b"b"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_login_that_librdkafka_also_passes(mechanism, broker, server, make_sink, attempt, run):
    tls = TlsConfig(ca_file=server[0])
    with Gate(broker, server, mechanism=mechanism.upper()) as gate:
        settings = {"bootstrap.servers": gate.address, "security.protocol": "sasl_ssl", "log_level": 0}
        settings |= {"ssl.ca.location": server[0], "sasl.mechanism": mechanism.upper()}
        if mechanism == "oauthbearer":
            settings["oauth_cb"] = lambda _: (TOKEN, 2.0**32)
        else:
            settings |= {"sasl.username": USER, "sasl.password": PASSWORD}
        producer = Producer(settings)
        producer.produce("t", b"theirs")
        assert producer.flush(20) == 0
        del producer

        def send(sasl):
            return attempt(make_sink(gate.address, "t", tls=tls, sasl=sasl), parcel([b"ours"]))

        refusal = send(login(mechanism, "mistaken"))
        assert "refused the SASL login" in refusal and "mistaken" not in refusal
        assert "may want sasl" in send(None)
        assert "does not offer" in send(login(MECHANISMS[MECHANISMS.index(mechanism) - 1]))
        assert not send(login(mechanism))

        assert run(read(gate.address, tls=tls, sasl=login(mechanism))) == [b"theirs", b"ours"]


def test_a_port_that_takes_no_login_is_named(broker, make_sink, attempt):
    with Gate(broker) as gate:
        sink = make_sink(gate.address, "t", sasl=login("scram-sha-256"))
        assert "takes no SASL login on this port" in attempt(sink, parcel([b"a"]))


def test_a_login_is_renewed_before_its_session_ends(broker, make_sink, attempt):
    with Gate(broker, mechanism="SCRAM-SHA-256") as gate:
        gate.session_seconds = 1
        sink = make_sink(gate.address, "t", sasl=login("scram-sha-256"))
        assert not attempt(sink, parcel([b"a"]))
        ended = time.monotonic() + gate.session_seconds
        wait_until(lambda: time.monotonic() > ended)
        assert not attempt(sink, parcel([b"b"]))
    assert (gate.cut_off, broker.values("t")) == (0, [b"a", b"b"])


def test_a_renewed_certificate_is_used(broker, server, tmp_path, make_sink, attempt):
    own, renewed = make_certificate(tmp_path, "own"), make_certificate(tmp_path, "renewed")
    with Gate(broker, server, renewed[0]) as gate:
        sink = make_sink(
            gate.address, "t", tls=TlsConfig(ca_file=server[0], cert_file=own[0], key_file=own[1])
        )
        assert "cert_file" in attempt(sink, parcel([b"a"]))
        for source, target in zip(renewed, own):
            shutil.copy(source, target)
        assert not attempt(sink, parcel([b"a"]))


def test_a_renewed_token_file_is_used(broker, tmp_path, make_sink, attempt):
    path = tmp_path / "token"
    sasl = SaslConfig(mechanism="oauthbearer", token_file=str(path), allow_cleartext=True)
    with Gate(broker, mechanism="OAUTHBEARER") as gate:
        sink = make_sink(gate.address, "t", sasl=sasl)
        assert "No such file" in attempt(sink, parcel([b"a"]))
        path.write_text("expired\n")
        assert "refused" in attempt(sink, parcel([b"a"]))
        path.write_text(TOKEN + "\n")
        assert not attempt(sink, parcel([b"a"]))


@pytest.mark.parametrize("mechanism", ["plain", "oauthbearer"])
def test_a_secret_does_not_go_in_the_clear_by_default(mechanism):
    with pytest.raises(ValueError, match="set tls"):
        KafkaConfig(brokers=("127.0.0.1:1",), topic="t", sasl=login(mechanism))
