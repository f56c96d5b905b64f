//! Authentication and authorization: tokens, cookies, origins, and viewer and screen links.

use serde_json::{Value, json};

use crate::support::*;

const EVENTS_PATH: &str = "/rooms/board/events";

#[test]
fn everything_but_the_page_and_health_checks_requires_the_token() {
    let daemon = ReplayDaemon::start(&load_excerpt(0.0..0.1), Some(OPERATOR_TOKEN));
    let client = &daemon.client;
    assert_eq!(client.open_websocket(EVENTS_PATH, &[]).err(), Some(401));
    for invalid in ["Bearer open-sesam", "Bearer open-sesame2", "Bearer", "Basic open-sesame"] {
        assert_eq!(client.open_websocket(EVENTS_PATH, &[("authorization", invalid)]).err(), Some(401), "{invalid}");
    }
    assert_eq!(client.open_websocket("/rooms/attic/events", &[]).err(), Some(401), "room names are private too");
    for (request, status) in [
        ("GET /", 200),
        ("GET /healthz", 200),
        ("GET /readyz", 200),
        ("GET /metrics", 401),
        ("GET /rooms", 401),
        ("POST /session", 401),
    ] {
        assert_eq!(client.fetch_raw_response(request, &[]).0, status, "{request}");
    }
    let (_, rooms) = client.fetch_raw_response("GET /rooms", &[("Authorization", &client.get_authorization())]);
    assert!(rooms.contains("\"board\""), "{rooms}");
    assert_eq!(client.open_authorized_websocket(EVENTS_PATH).err(), None);
    assert_eq!(client.open_authorized_websocket("/rooms/attic/events").err(), Some(404));
}

#[test]
fn session_cookie_authorizes_the_websocket() {
    let daemon = ReplayDaemon::start(&load_excerpt(0.0..0.1), None);
    let client = &daemon.client;
    let (status, response) =
        client.fetch_raw_response("POST /session", &[("Authorization", &client.get_authorization())]);
    let header = response.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(status == 200 && header.contains("HttpOnly") && header.contains("SameSite=Strict"), "{response}");
    assert!(!header.contains(&client.token));
    let cookie = header.split(';').next().unwrap();
    let origin = format!("http://{}", client.address);
    assert_eq!(
        client.open_websocket(EVENTS_PATH, &[("cookie", &format!("other=1; {cookie}")), ("origin", &origin)]).err(),
        None
    );
    assert_eq!(client.open_websocket(EVENTS_PATH, &[("cookie", &format!("{cookie}0"))]).err(), Some(401));
}

#[test]
fn foreign_origin_or_host_is_rejected_even_with_the_token() {
    let daemon = ReplayDaemon::start(&load_excerpt(0.0..0.1), None);
    let client = &daemon.client;
    let get_rejection =
        |header| client.open_websocket(EVENTS_PATH, &[("authorization", &client.get_authorization()), header]).err();
    for origin in ["http://site.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(get_rejection(("origin", origin)), Some(403), "{origin}");
    }
    for host in ["site.example", "localhost.site.example:8750"] {
        assert_eq!(get_rejection(("host", host)), Some(403), "{host}");
    }
    assert_eq!(get_rejection(("host", "localhost:9000")), None, "a tunnel changes the port");
}

#[test]
fn viewer_reads_one_meeting_and_screen_reads_one_room_until_revoked() {
    let directory = tempfile::tempdir().unwrap();
    let mut daemon = Process::start(&mut create_service_command(directory.path(), &[]));
    let operator = daemon.create_client();
    let ended_id = operator.start_meeting("room");
    operator.request_json("POST /rooms/room/meeting", Value::Null, 409);
    let viewer = operator.with_link_token(&operator.get_json(&format!("/meetings/{ended_id}/link")));
    let screen = operator.with_link_token(&operator.request_json("POST /rooms/room/screen", Value::Null, 200));
    let mut viewer_socket = viewer.subscribe("room", 0);
    let mut screen_socket = screen.subscribe("room", 0);
    operator.end_meeting("room");
    let running_id = operator.start_meeting("room");
    read_until_event(&mut screen_socket, &mut Vec::new(), json!({ "meeting": running_id }));

    viewer.get_json(&format!("/meetings/{ended_id}/transcript"));
    let reader_routes = ["/session", "/rooms", "/rooms/{room}/events"];
    for (path, methods) in operator.get_json("/openapi.json")["paths"].as_object().unwrap() {
        let url = path.replace("{room}", "room").replace("{id}", &running_id).replace(['{', '}'], "") + "?format=text";
        for method in methods.as_object().unwrap().keys().filter(|_| !reader_routes.contains(&path.as_str())) {
            for reader in [&viewer, &screen] {
                reader.request_json(&format!("{} {url}", method.to_uppercase()), Value::Null, 403);
            }
        }
    }
    let mut late_socket = viewer.subscribe("room", 0);
    for socket in [&mut viewer_socket, &mut late_socket] {
        let mut events = Vec::new();
        read_until(socket, &mut events, has_ended);
        assert_eq!(events[0]["meeting"], ended_id);
    }
    operator.request_json(&format!("DELETE /meetings/{running_id}"), Value::Null, 409);
    operator.request_json(&format!("DELETE /meetings/{ended_id}"), Value::Null, 204);
    assert!(is_next_message_close(viewer_socket));
    viewer.request_json("GET /session", Value::Null, 401);

    operator.end_meeting("room");
    assert!(!daemon.terminate().stderr.contains(OPERATOR_TOKEN));
    let mut daemon = Process::start(&mut create_service_command(directory.path(), &[]));
    let operator = daemon.create_client();
    let screen = Client { token: screen.token, ..daemon.create_client() };
    let socket = screen.subscribe("room", 0);
    operator.request_json("DELETE /rooms/room/screen", Value::Null, 204);
    assert!(is_next_message_close(socket));
    screen.request_json("GET /session", Value::Null, 401);
}
