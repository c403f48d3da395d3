"""Which text counts as a credential."""

import pytest

from avatar_bridge.common.redaction import is_secret_name, mask_secrets
from tests.support.builders import RANDOM_TEXT

CREDENTIALS = [
    *(prefix + RANDOM_TEXT for prefix in ("ghp_", "gho_", "github_pat_11AB_", "glpat-", "AIza", "ya29.", "abc8Q~")),
    *(prefix + RANDOM_TEXT for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "hf_", "xoxb-12-", "sk_live_", "npm_")),
    "AKIA" + RANDOM_TEXT[:16].upper(),
    f"eyJ{RANDOM_TEXT}.eyJ{RANDOM_TEXT}.{RANDOM_TEXT}",
    f"-----BEGIN OPENSSH PRIVATE KEY-----\n{RANDOM_TEXT}\n{RANDOM_TEXT}\n-----END OPENSSH PRIVATE KEY-----",
]


@pytest.mark.parametrize("credential", CREDENTIALS)
@pytest.mark.parametrize("template", ["Use {} here", "(`{}`).", 'echo "a\\n{}"', "https://{}@host/x", "鍵は{}です"])
def test_known_format_is_masked_in_any_context(credential, template):
    assert mask_secrets(template.format(credential)) == template.format("[redacted]")


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db/shop",
        "redis://:{}@cache:6379",
        "export DB_PASSWORD={} && make",
        "$env:API_KEY = '{}'",
        'curl -d \'{{"apiKey": "{}", "port": 1}}\'',
        'curl -d "{{\\"token\\":\\"{}\\"}}"',
        'curl -H "Authorization: Bearer {}" host',
        "curl -H 'X-Api-Key: {}' host",
        "curl -s -u admin:{} host",
        "deploy --client-secret {} --force",
        "https://host/?access_token={}&page=2",
        "Server=db;AccountKey={};Pooling=true",
        "The password is {} now",
        "**Password:** {}",
        "Reset token password={}",
    ],
)
def test_value_under_secret_name_is_masked(template):
    masked = mask_secrets(template.format("hunter2x"))
    assert masked == template.format("[redacted]") == mask_secrets(masked)


def test_truncated_private_key_is_masked_to_the_end():
    assert mask_secrets(f"Key -----BEGIN RSA PRIVATE KEY----- {RANDOM_TEXT}") == "Key [redacted]"


@pytest.mark.parametrize(
    "text",
    [
        "Reset password: add the e-mail form",
        "Fix the token refresh; the token is expired",
        "max_tokens=4096 password_file=/run/db",
        "GITHUB_TOKEN=$TOKEN gh pr list",
        'api_key = os.environ["KEY"]',
        "token = lexer.next_token()",
        "The check could false-pass: parity-check2.sh ran first (or ?token=)",
        "if token == expected",
        "git checkout task-add-a-long-branch-name-for-the-2026-release",
        "pip install sk-learn-extras-with-a-long-name",
        "http://localhost:3000/users/a@b and git@host:org/repo.git",
        "docker login --password-stdin registry",
        "commit 3f2a9c1d8e7b6a5f4e3d2c1b0a9f8e7d6c5b4a39",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert mask_secrets(text) == text


def test_secret_names_are_distinguished_from_similar_names():
    names = ["api_key", "apiKey", "X-Auth-Token", "db_pwd", "client_secret", "key", "keyword", "path", "author"]
    assert list(filter(is_secret_name, names)) == names[:5]
