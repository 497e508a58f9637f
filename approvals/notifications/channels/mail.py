"""Mail, through the SMTP server in `SAYSO_SMTP_URL`."""

import smtplib

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage, get_connection
from django.core.validators import validate_email

from approvals.notifications.channels.common import TIMEOUT_SECONDS, Address, Undelivered, unreachable
from approvals.notifications.messages import OutgoingMessage
from sayso.exceptions import Invalid

NOT_SET_UP = "Mail is not set up. Set SAYSO_SMTP_URL for every Sayso process."
_HEADERS = {"Auto-Submitted": "auto-generated", "X-Auto-Response-Suppress": "All"}


def is_set_up() -> bool:
    return bool(settings.EMAIL_HOST)


def check(target: str) -> Address:
    try:
        validate_email(target)
    except ValidationError:
        raise Invalid("This is not an email address. Give one, like finance@example.com.") from None
    return Address(target, target)


def send(address: Address, message: OutgoingMessage) -> None:
    if not is_set_up():
        raise Undelivered(NOT_SET_UP)
    if not address.target:
        raise Undelivered("This person's account has no email address.")
    mail = EmailMessage(f"[Sayso] {message.title}", f"{message.body}\n", to=[address.target], headers=_HEADERS)
    try:
        get_connection(settings.SAYSO_MAIL_BACKEND, timeout=TIMEOUT_SECONDS).send_messages([mail])
    except smtplib.SMTPAuthenticationError:
        raise Undelivered("The mail server refused the user or the password in SAYSO_SMTP_URL.") from None
    except smtplib.SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        raise Undelivered(f"The mail server refused the recipient with {code}.") from None
    except smtplib.SMTPResponseException as error:
        raise Undelivered(f"The mail server answered {error.smtp_code}.") from None
    except smtplib.SMTPNotSupportedError:
        raise Undelivered("The mail server does not offer the STARTTLS or sign-in that SAYSO_SMTP_URL asks.") from None
    except smtplib.SMTPServerDisconnected:
        raise Undelivered("The mail server hung up, or did not answer in time.") from None
    except OSError as error:
        raise unreachable(error, "The mail server") from None
