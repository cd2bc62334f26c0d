//! The lower bound for a lookup: one read and one write on a blocking TLS socket, with no SDK,
//! request signing, parsing or logging. It runs in a child process of this binary.

use std::{
    env::var,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use anyhow::ensure;
use serde_json::json;
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

/// The customer that every implementation looks up.
pub const CUSTOMER_ID: &str = "C-1001";

pub fn serve_invocations() -> anyhow::Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(var("SSL_CERT_FILE")?)?)?;
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let tls = ClientConnection::new(tls.into(), "127.0.0.1".try_into()?)?;
    let socket = connect_tcp(var("AWS_ENDPOINT_URL")?.trim_start_matches("https://"))?;
    let mut aws = BufReader::new(StreamOwned::new(tls, socket));
    let mut lambda = BufReader::new(connect_tcp(&var("AWS_LAMBDA_RUNTIME_API")?)?);

    let get_table_name = |name| anyhow::Ok(format!("{}-{name}", var("SWITCHBOARD_STACK")?));
    let key = json!({"pk": {"S": format!("peer#{CUSTOMER_ID}")}, "sk": {"S": "peer"}});
    let get_request = json!({"TableName": get_table_name("customers")?, "Key": key}).to_string();
    let put_request = json!({"TableName": get_table_name("state")?, "Item": key}).to_string();
    let response = json!({"body": r#"{"data": {"found": true}}"#}).to_string();
    let format_request_head =
        |operation| format!("POST / HTTP/1.1\r\nx-amz-target: DynamoDB_20120810.{operation}");
    loop {
        send_request(&mut lambda, "GET /2018-06-01/runtime/invocation/next HTTP/1.1", "")?;
        send_request(&mut aws, &format_request_head("GetItem"), &get_request)?;
        send_request(&mut aws, &format_request_head("PutItem"), &put_request)?;
        send_request(
            &mut lambda,
            "POST /2018-06-01/runtime/invocation/1/response HTTP/1.1",
            &response,
        )?;
    }
}

fn connect_tcp(address: &str) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true).map(|()| socket)
}

fn send_request(
    stream: &mut BufReader<impl Read + Write>,
    head: &str,
    body: &str,
) -> anyhow::Result<()> {
    let request = format!("{head}\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(request.as_bytes())?;
    let lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lines = Vec::from_iter(lines);
    ensure!(lines.first().is_some_and(|status| status.contains(" 20")), "{head}: {lines:?}");
    let length = lines.iter().find_map(|line| line.strip_prefix("content-length: "));
    Ok(stream.read_exact(&mut vec![0; length.unwrap_or("0").parse()?])?)
}
