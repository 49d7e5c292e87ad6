"""One broker with TLS, every kind of login, and an authorizer."""

import base64
import json
import time
import uuid

import jwt
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives.asymmetric import rsa
from support.cluster import Cluster, free_ports
from support.pipeline import DELIVERIES, faultless, keyed_records
from support.product import hyperspan, wait_for
from support.servers import http_server

SECRET = "correct-horse"
LOGINS = ["tls", "mutual-tls", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
SIGNING_KEY = rsa.generate_private_key(65537, 2048)
MODULES = "org.apache.kafka.common.security"
BROKER = """
listeners=PLAINTEXT://{0},CONTROLLER://{1},TLS://{2},MUTUAL://{3},LOGIN://{4}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,\
LOGIN:SASL_SSL
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
ssl.principal.mapping.rules=RULE:^.*CN=client.*$/alice/,DEFAULT
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={certificates.server}
ssl.truststore.type=PEM
ssl.truststore.location={certificates.ca}
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
{login}.plain.sasl.jaas.config={MODULES}.plain.PlainLoginModule required user_alice="{SECRET}";
{login}.scram-sha-256.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
{login}.scram-sha-512.sasl.jaas.config={MODULES}.scram.ScramLoginModule required;
{login}.oauthbearer.sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required;
{login}.oauthbearer.sasl.server.callback.handler.class=\
{MODULES}.oauthbearer.OAuthBearerValidatorCallbackHandler
sasl.oauthbearer.jwks.endpoint.url={keys}
sasl.oauthbearer.expected.audience=kafka
"""


@pytest.fixture(scope="module")
def addresses():
    first = free_ports(5)
    return [f"127.0.0.1:{port}" for port in range(first, first + 5)]


@pytest.fixture(scope="module")
def cluster(java, addresses, certificates, tmp_path_factory):
    """The tests' own clients use its plaintext listener, which may do anything."""
    folder = tmp_path_factory.mktemp("secured")
    public = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(SIGNING_KEY.public_key()))
    (folder / "keys.json").write_text(json.dumps({"keys": [public | {"kid": "1"}]}))
    keys = (folder / "keys.json").as_uri()
    names = {"MODULES": MODULES, "SECRET": SECRET, "login": "listener.name.login", "keys": keys}
    variables = {
        "KAFKA_EXTRA_PROPERTIES": BROKER.format(*addresses, certificates=certificates, **names),
        "JAVA_TOOL_OPTIONS": f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}",
    }
    with Cluster.started(folder, port=addresses[0].split(":")[1], variables=variables) as started:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            credential = ScramCredentialInfo(mechanism, 4096)
            change = UserScramCredentialUpsertion("alice", credential, SECRET.encode())
            started.admin.alter_user_scram_credentials([change])["alice"].result()
        yield started


@pytest.fixture(scope="module")
def token_url(certificates):
    key = jwt.PyJWK(jwt.algorithms.RSAAlgorithm.to_jwk(SIGNING_KEY, as_dict=True))

    def answer(request, _):
        given = request.headers["Authorization"].removeprefix("Basic ")
        if base64.b64decode(given).decode() != f"alice:{SECRET}":
            return 401, {"error": "invalid_client"}
        now = int(time.time())
        claims = {"sub": "alice", "aud": "kafka", "iat": now, "exp": now + 3600}
        return 200, {"access_token": jwt.encode(claims, key, headers={"kid": "1"})}

    with http_server(answer, certificates.server_context()) as url:
        yield url


@pytest.fixture
def login(addresses, certificates, token_url, tmp_path):
    """The options for a kind of login, with its secret in a file."""

    def options(kind, secret=SECRET, **changes):
        file = tmp_path / uuid.uuid4().hex
        file.write_text(secret + " \n \n")
        sasl = {"security.protocol": "SASL_SSL", "sasl.mechanism": kind}
        own = {"ssl.certificate.location": certificates.client}
        own |= {"ssl.key.location": certificates.client}
        oidc = {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": token_url,
            "sasl.oauthbearer.client.id": "alice",
            "sasl.oauthbearer.client.secret.file": file,
            "https.ca.location": certificates.ca,
        }
        listener, properties = {
            "tls": (2, {}),
            "mutual-tls": (3, own),
            "no-certificate": (3, {}),
            "OAUTHBEARER": (4, sasl | oidc),
        }.get(kind, (4, sasl | {"sasl.username": "alice", "sasl.password.file": file}))
        common = {"security.protocol": "SSL", "ssl.ca.location": certificates.ca}
        return {"kafka.brokers": addresses[listener], "telemetry.log_level": "debug"} | {
            f"kafka.properties.{name}": value
            for name, value in (common | properties | changes).items()
        }

    return options


def documented_acls(stage):
    """The table in docs/security.md, and what `check` says without each."""
    topic, literal = ResourceType.TOPIC, ResourcePatternType.LITERAL
    ids = (ResourceType.TRANSACTIONAL_ID, f"{stage.group}-", ResourcePatternType.PREFIXED)
    acls = {
        f"Read on topic {stage.input}": (topic, stage.input, literal, AclOperation.READ),
        f"Read on group {stage.group}": (
            ResourceType.GROUP,
            stage.group,
            literal,
            AclOperation.READ,
        ),
    }
    for name in (stage.output, stage.dead):
        acls[f"Write on topic {name}"] = (topic, name, literal, AclOperation.WRITE)
        acls[f"{name}; grant DescribeConfigs"] = (
            topic,
            name,
            literal,
            AclOperation.DESCRIBE_CONFIGS,
        )
    if stage.options.get("kafka.delivery") == "exactly-once":
        acls[f"Write on transactional ids with the prefix {ids[1]}"] = (*ids, AclOperation.WRITE)
    return acls


def grant(cluster, acls):
    bindings = [
        AclBinding(*resource, "User:alice", "*", operation, AclPermissionType.ALLOW)
        for *resource, operation in acls
    ]
    for answer in cluster.admin.create_acls(bindings).values():
        answer.result()
    # The broker learns of them a moment after the controller.
    any_resource = (ResourceType.ANY, None, ResourcePatternType.ANY)
    every = AclBindingFilter(*any_resource, None, None, AclOperation.ANY, AclPermissionType.ANY)
    wait_for(lambda: set(bindings) <= set(cluster.admin.describe_acls(every).result()), "the ACLs")


def complaint(options, command="check"):
    """The last line, which must stand on its own."""
    log = hyperspan(command, options=options, succeeds=False).stderr
    assert SECRET not in log and log.splitlines()[-1].startswith("error: "), log
    return log.splitlines()[-1]


@pytest.mark.parametrize("kind", LOGINS)
def test_records_flow_with_the_documented_acls(pipeline, cluster, login, kind):
    stage = pipeline(2, login(kind) | {"kafka.delivery": DELIVERIES[LOGINS.index(kind) % 2]})
    grant(cluster, documented_acls(stage).values())
    stage.write(keyed_records(100, bad_every=50))
    log = hyperspan("check", options=stage.options).stderr + stage.run_to_end()
    assert stage.audit() == faultless(100) and SECRET not in log


def test_check_names_each_missing_acl_in_turn(pipeline, cluster, login):
    stage = pipeline(1, login("PLAIN") | {"kafka.delivery": "exactly-once"})
    missing = documented_acls(stage)
    assert "no ACL lets this user describe topic" in complaint(stage.options)
    # Describe alone is enough to see a topic or a group, which must not pass for more.
    seen = (acl[:3] for acl in missing.values())
    grant(cluster, {(*resource, AclOperation.DESCRIBE) for resource in seen})
    while missing:
        line = complaint(stage.options)
        [named] = [words for words in missing if words in line] or [line]
        grant(cluster, [missing.pop(named)])
    hyperspan("check", options=stage.options)


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_failed_login_is_explained(pipeline, certificates, login, command):
    stage = pipeline()
    for options, cause in [
        (login("PLAIN", SECRET + "2"), "credentials are refused"),
        (login("SCRAM-SHA-512", SECRET + "2"), "credentials are refused"),
        (login("OAUTHBEARER", SECRET + "2"), "no token is given"),
        (login("tls", **{"ssl.ca.location": certificates.stranger}), "is not trusted"),
        (login("no-certificate"), "ssl.certificate.location"),
        (login("PLAIN", **{"sasl.jaas.config": SECRET}), "use sasl.username and sasl.password"),
        (login("PLAIN", **{"sasl.password.file": "absent"}), "`sasl.password`: absent"),
    ]:
        assert cause in complaint(stage.options | options, command)


def test_plaintext_against_tls_is_explained(pipeline, addresses):
    assert "security.protocol" in complaint(pipeline().options | {"kafka.brokers": addresses[2]})
