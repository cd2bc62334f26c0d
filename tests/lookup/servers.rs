//! The database servers that `scripts/databases` starts, and a TCP proxy that can stall them.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, Executor, MySqlConnection, Row};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_postgres::{NoTls, SimpleQueryMessage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    Postgres,
    /// PostgreSQL through PgBouncer in transaction mode.
    PgBouncer,
    Mysql,
}

pub fn get_data_path(name: &str) -> PathBuf {
    let directory =
        std::env::var("SWITCHBOARD_TEST_DATABASES").expect("run through scripts/databases");
    PathBuf::from(directory).join(name)
}

fn read_data_file(name: &str) -> String {
    std::fs::read_to_string(get_data_path(name)).unwrap().trim().into()
}

impl Server {
    pub fn select_by_engine<T>(self, postgres: T, mysql: T) -> T {
        if self == Self::Mysql { mysql } else { postgres }
    }

    fn get_port(self) -> u16 {
        let name = format!("{self:?}.port").to_lowercase();
        read_data_file(&name).parse().unwrap()
    }

    /// Builds a database secret in the RDS JSON format.
    pub fn build_secret(self, port: u16) -> Value {
        let (engine, dbname) =
            self.select_by_engine(("postgres", "postgres"), ("mariadb", "switchboard"));
        json!({"engine": engine, "host": "localhost", "port": port, "dbname": dbname, "username": "tester", "password": read_data_file("password")})
    }

    /// Bypasses PgBouncer.
    pub async fn connect_directly(self) -> SqlClient {
        match self {
            Self::Mysql => self.open_connection("switchboard").await,
            _ => Self::Postgres.open_connection("postgres").await,
        }
    }

    pub async fn open_connection(self, database: &str) -> SqlClient {
        let (password, port) = (read_data_file("password"), self.get_port());
        let scheme = self.select_by_engine("postgres", "mysql");
        let url = format!("{scheme}://tester:{password}@127.0.0.1:{port}/{database}");
        if self == Self::Mysql {
            return SqlClient::Mysql(MySqlConnection::connect(&url).await.unwrap());
        }
        let (client, socket) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(socket);
        SqlClient::Postgres(client)
    }
}

pub enum SqlClient {
    Postgres(tokio_postgres::Client),
    Mysql(MySqlConnection),
}

impl SqlClient {
    /// Returns the first column of each row.
    pub async fn execute_sql(&mut self, statements: impl Into<String>) -> Vec<String> {
        let statements = statements.into();
        match self {
            Self::Postgres(client) => {
                let messages = client.simple_query(&statements).await.unwrap();
                let values = messages.iter().filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("NULL").to_owned()),
                    _ => None,
                });
                values.collect()
            }
            Self::Mysql(connection) => {
                let rows = connection.fetch_all(AssertSqlSafe(statements)).await.unwrap();
                rows.iter().map(|row| row.try_get_unchecked(0).unwrap()).collect()
            }
        }
    }

    /// The ids of the other sessions that are running a query on `table`.
    pub async fn list_active_sessions(&mut self, table: &str) -> Vec<String> {
        let query_prefix = match self {
            Self::Postgres(_) => {
                "SELECT pid FROM pg_stat_activity \
                 WHERE state = 'active' AND pid <> pg_backend_pid() AND query"
            }
            Self::Mysql(_) => {
                "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND info"
            }
        };
        // `CONCAT` splits the pattern, so that it does not match this query in another session.
        self.execute_sql(format!("{query_prefix} LIKE CONCAT('%SELECT%FROM ', '{table}%')")).await
    }
}

pub struct TcpProxy {
    pub port: u16,
    state: Arc<ProxyState>,
}

struct ProxyState {
    connection_count: AtomicUsize,
    /// Connections with a lower index forward nothing, and stay open.
    first_active_index: watch::Sender<usize>,
    /// While true, the proxy does not forward server responses.
    is_response_blocked: watch::Sender<bool>,
}

impl TcpProxy {
    pub async fn start_sandbox(server: Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(ProxyState {
            connection_count: 0.into(),
            first_active_index: watch::Sender::new(0),
            is_response_blocked: watch::Sender::new(false),
        });
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let index = state.connection_count.fetch_add(1, SeqCst);
                let server = TcpStream::connect(("127.0.0.1", server.get_port())).await.unwrap();
                let ((from_client, to_client), (from_server, to_server)) =
                    (client.into_split(), server.into_split());
                for (mut reader, mut writer, is_response) in
                    [(from_client, to_server, false), (from_server, to_client, true)]
                {
                    let mut first_active_index = state.first_active_index.subscribe();
                    let mut is_blocked = state.is_response_blocked.subscribe();
                    tokio::spawn(async move {
                        let mut buffer = vec![0; 16_384];
                        while let Ok(length @ 1..) = reader.read(&mut buffer).await {
                            first_active_index
                                .wait_for(|first_index| index >= *first_index)
                                .await
                                .ok()?;
                            is_blocked.wait_for(|is_set| !(is_response && *is_set)).await.ok()?;
                            writer.write_all(&buffer[..length]).await.ok()?;
                        }
                        Some(())
                    });
                }
            }
        });
        proxy
    }

    pub fn get_connection_count(&self) -> usize {
        self.state.connection_count.load(SeqCst)
    }

    pub fn stall_all_connections(&self) {
        self.state.first_active_index.send_replace(usize::MAX);
    }

    /// Stalls only existing connections, which simulates expired NAT mappings.
    pub fn stall_existing_connections(&self) {
        self.state.first_active_index.send_replace(self.get_connection_count());
    }

    pub fn set_responses_blocked(&self, is_blocked: bool) {
        self.state.is_response_blocked.send_replace(is_blocked);
    }
}
