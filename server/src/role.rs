//! What a token is for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Verifier,
    Operator,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Verifier => "verifier",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

impl TryFrom<String> for Role {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let roles = [Self::Gateway, Self::Verifier, Self::Operator, Self::Admin];
        roles.into_iter().find(|role| role.name() == name).ok_or("an unknown role")
    }
}
