"""A private certificate authority, and a server's certificate from it that names 127.0.0.1 and nothing else."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificates:
    def __init__(self, folder):
        self.issuer, self.certificate, self.key = (str(folder / f"{name}.pem") for name in ("ca", "server", "key"))
        ours, theirs = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        only_signs = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        authority = _signed("ca", ours, ours, x509.BasicConstraints(ca=True, path_length=0), only_signs)
        server = _signed("server", theirs, ours, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
        (folder / "ca.pem").write_bytes(authority)
        (folder / "server.pem").write_bytes(server)
        (folder / "key.pem").write_bytes(theirs.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        (folder / "key.pem").chmod(0o600)

    def trusting(self):
        return ssl.create_default_context(cafile=self.issuer)

    def serving(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


def _signed(name, key, signer, *extensions):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "ca"))
    now, day = datetime.now(UTC), timedelta(days=1)
    draft = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    for extension in (*extensions, own, x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())):
        draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return draft.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)
