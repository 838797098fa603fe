"""A throw-away certificate authority."""

from commands import output

NEW_KEY = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.key, self.file = folder / "ca.key", folder / "ca.crt"
        usage = ("-addext", "keyUsage=keyCertSign")
        output(*NEW_KEY, "-subj", "/CN=test-ca", *usage, "-keyout", self.key, "-out", self.file)
        self.certificate = self.file.read_text()

    def issue(self, host, kind="DNS"):
        """The data of a TLS Secret for this host name, or this IP address."""
        key, certificate = self.folder / f"{host}.key", self.folder / f"{host}.crt"
        signed = ("-CA", self.file, "-CAkey", self.key, "-addext", "basicConstraints=CA:FALSE")
        named = ("-subj", "/CN=server", "-addext", f"subjectAltName={kind}:{host}")
        output(*NEW_KEY, *signed, *named, "-keyout", key, "-out", certificate)
        return {"ca.crt": self.certificate, "tls.crt": certificate.read_text(), "tls.key": key.read_text()}
