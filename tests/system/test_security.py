"""TLS, ENCRYPT and AUTH between real processes."""

import os
import select
import socket
import subprocess
import threading

from support import SystemTest, free_port
from support.streams import assert_whole, streaming, wait_for_more


class Wiretap:
    """Passes connections on to a local port, and keeps all that they carry."""

    def __init__(self, test, target):
        self.captured = b""
        self._target, self._stopping = target, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        test.addCleanup(self._stop)

    def _serve(self):
        other_end = {}
        while not self._stopping:
            for ready in select.select([self._listener, *other_end], [], [], 0.05)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(("127.0.0.1", self._target))
                    other_end |= {near: far, far: near}
                elif ready in other_end and not self._pass_on(ready, other_end[ready]):
                    other_end.pop(other_end.pop(ready)).close()
        for connection in (self._listener, *other_end):
            connection.close()

    def _pass_on(self, source, target):
        try:
            data = source.recv(65536)
            target.sendall(data)
        except OSError:
            data = b""
        self.captured += data
        if not data:
            target.close()
        return data

    def _stop(self):
        self._stopping = True
        self._thread.join()


class SecurityTest(SystemTest):
    def openssl(self, line):
        subprocess.run(["openssl", *line.split()], cwd=self.folder, check=True, capture_output=True)

    def certify(self, name, authority=None):
        """Makes NAME.pem, with certificate and key, and NAME.crt, as docs/security.md does."""
        signer = f"-CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE" if authority else ""
        self.openssl(f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} -days 1 "
                     f"-keyout {name}.key -out {name}.crt {signer}")
        both = (self.folder / f"{name}.crt").read_text() + (self.folder / f"{name}.key").read_text()
        self.write("new", both).rename(self.folder / f"{name}.pem")

    def tcp(self, ports, tls="", layers=""):
        return (f"TCP(bind_addr=127.0.0.1;bind_port={ports};port_range=3;{tls}):"
                f"TCPPING(initial_hosts=127.0.0.1[{ports}];port_range=3):FD_ALL(timeout=30s){layers}")

    def captured(self, tls="", layers="", router_options=()):
        port = free_port()
        self.start("router", "--bind", f"127.0.0.1:{port}", *router_options).wait_for_log("listening on")
        tap = Wiretap(self, port)
        stack = f"TUNNEL(gossip_router_hosts=127.0.0.1[{tap.port}];{tls}){layers}"
        a, b = self.member("the-treasurer", stack), self.member("b", stack)
        self.wait_for_group(a, b)
        a.send("the combination is 1234")
        b.wait_for_message("the combination is 1234")
        return b"combination" in tap.captured, b"treasurer" in tap.captured

    def test_captured_traffic_holds_nothing_in_clear(self):
        self.assertEqual(self.captured(), (True, True))
        self.write("key", os.urandom(32))
        self.assertEqual(self.captured(layers=":ENCRYPT(key_file=key)"), (False, False))
        self.certify("ca")
        self.certify("own", "ca")
        self.assertEqual(self.captured(tls="tls.keystore_path=own.pem;tls.truststore_path=ca.crt",
                                       router_options=["--tls-keystore", "own.pem", "--tls-truststore", "ca.crt"]),
                         (False, False))

    def test_certificates_rotate_under_load_while_a_handshake_stalls(self):
        for authority in ("old", "next"):
            self.certify(authority)
        old, next_ = ((self.folder / f"{name}.crt").read_text() for name in ("old", "next"))
        self.write("trusted", old + next_)
        self.certify("own", "old")
        self.certify("expelled", "old")
        ports = free_port(4)
        stack = self.tcp(ports, "handshake_timeout=10m;tls.keystore_path=own.pem;tls.truststore_path=trusted")
        a, b = self.member("a", stack), self.member("b", stack)
        self.wait_for_group(a, b)
        views = len(a.views())
        with streaming([a]) as lines, socket.create_connection(("127.0.0.1", ports)) as stalled:
            stalled.sendall(b"\x16\x03\x01")
            self.certify("own", "next")
            self.write("new", next_).rename(self.folder / "trusted")
            for member in (a, b):
                member.wait_for_log("reloaded the TLS certificates")
            newcomer = self.member("c", stack)
            self.wait_for_group(a, b, newcomer)
            self.write("lenient", old + next_)
            expelled = self.member("d", self.tcp(ports, "tls.keystore_path=expelled.pem;tls.truststore_path=lenient"))
            expelled.send("let me in")
            a.wait_for_log("its TLS certificate is refused: self-signed certificate in certificate chain")
            wait_for_more(b, "a")
        assert_whole(b, "a", lines)
        self.assertTrue(all({"a", "b"} <= set(view) and "d" not in view for view in a.views()[views:]))
        self.assertEqual((expelled.messages("a"), a.messages("d")), ([], []))

    def test_a_wrong_secret_is_reported_stops_no_founder_and_shows_in_no_log(self):
        ports = free_port(4)
        wrong = self.member("c", self.tcp(ports, layers=":AUTH(auth_value=open-barley)"))
        wrong.wait_for_view("c")
        patient = ":AUTH(auth_value=open-sesame):GMS(join_timeout=3s)"
        a = self.member("a", self.tcp(ports, layers=patient))
        a.wait_for_log("founded a group beside one that it cannot join: AUTH: the group has another secret")
        b = self.member("b", self.tcp(ports, layers=patient))
        self.wait_for_group(a, b)
        self.assertNotIn("open-", a.log() + wrong.log())
        self.assertEqual(wrong.view(), ["c"])

    def test_a_legacy_pkcs12_file_is_not_blamed_on_its_password(self):
        self.certify("old")
        self.openssl("pkcs12 -export -legacy -in old.crt -inkey old.key -passout pass:right -out old.p12")
        for password, cause in (("right", "uses an old cipher"), ("wrong", "is its password right")):
            tls = f"tls.keystore_path=old.p12;tls.keystore_password={password};tls.truststore_path=old.crt"
            self.assertIn(cause, self.covey("member", "--stack", self.tcp(free_port(4), tls), status=2).stderr)
