"""The self-signed certificate that a deployment's credentials pin."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from vericlust_common.errors import InputError

# "redis" is the server's name inside Docker Compose.
_OTHER_NAMES = ("localhost", "127.0.0.1", "redis")
_LIFETIME = timedelta(days=3650)


def make_certificate(host: str) -> tuple[str, bytes]:
    """Return the certificate and its private key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "vericlust")])
    names = [_general_name(name) for name in dict.fromkeys([host, *_OTHER_NAMES])]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem).decode(), private


def host_of(certificate: str) -> str:
    """The host that `make_certificate` was given. Raises InputError."""
    try:
        extensions = x509.load_pem_x509_certificate(certificate.encode()).extensions
        return str(extensions.get_extension_for_class(x509.SubjectAlternativeName).value[0].value)
    except (ValueError, x509.ExtensionNotFound) as error:
        raise InputError("the certificate is damaged; name the host to make one for") from error


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
