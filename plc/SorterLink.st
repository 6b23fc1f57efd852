(* The PLC's side of the sorter's handshake, map version 1. docs/plc.md has the registers and the state table, and
   plc/README.md the wiring. Plain IEC 61131-3: no pointers, no vendor library.
   A loop whose length varies is a WHILE, since some compilers get a FOR of one turn wrong.
   Call it once in each scan of a cyclic task. THIS IS NOT A SAFETY FUNCTION. *)

TYPE SorterJob :
STRUCT
    Number : DINT;
    Lane : DINT;
    StrokeMs : DINT;
    ReturnMs : DINT;
    ClearFrom : UDINT;
    Lead : UDINT;
    Tail : UDINT;
    ClearUntil : UDINT;
    State : DINT;
    SinceMs : UDINT;
    Slip : DINT;  (* -1 until its photo-eye has seen it *)
    IsAtEye : BOOL;  (* the eye has been blocked ever since *)
    IsInDoubt : BOOL;  (* what the eye saw may be another carton *)
    HasArrived : BOOL;
    SharesArrival : BOOL;  (* what the lane eye saw may be the carton behind it *)
    Result : DINT;  (* 0 until it has ended *)
END_STRUCT;
END_TYPE

(* From one value of a counter that wraps to another. *)
FUNCTION SorterDiff : DINT
VAR_INPUT
    First : UDINT;
    Second : UDINT;
END_VAR
    SorterDiff := UDINT_TO_DINT(Second - First);
END_FUNCTION

FUNCTION SorterAdd : UDINT
VAR_INPUT
    Value : UDINT;
    Offset : DINT;
END_VAR
    SorterAdd := Value + DINT_TO_UDINT(Offset);
END_FUNCTION

FUNCTION SorterJoin : UDINT
VAR_INPUT
    High : WORD;
    Low : WORD;
END_VAR
    SorterJoin := DWORD_TO_UDINT(SHL(WORD_TO_DWORD(High), 16) OR WORD_TO_DWORD(Low));
END_FUNCTION

FUNCTION_BLOCK SorterLink
VAR_INPUT
    (* Settings. Distances are in encoder counts. *)
    Lanes : DINT;
    ScanMs : DINT := 10;  (* the task's interval *)
    RunBackCounts : DINT;  (* about 20 mm *)
    JumpCounts : DINT;  (* about 10 mm *)
    SlipCounts : DINT;  (* about 100 mm *)
    JamCounts : DINT;  (* well over the longest row of cartons that touch *)
    EyeCounts : ARRAY[1..32] OF DINT;  (* from the gate's photo-eye to the start of the gate; 0 if it has none *)
    GateCounts : ARRAY[1..32] OF DINT;  (* the gate's length *)
    HasHomeSwitch : ARRAY[1..32] OF BOOL;
    HasLaneEye : ARRAY[1..32] OF BOOL;
    HasEndEye : BOOL;
    (* Signals *)
    ClockMs : UDINT;  (* free-running, and read together with the encoder *)
    Encoder : UDINT;
    EmergencyStop : BOOL;
    GuardOpen : BOOL;
    ResetButton : BOOL;
    MaintenanceKey : BOOL;
    LaneFull : ARRAY[1..32] OF BOOL;
    EyeBlocked : ARRAY[1..32] OF BOOL;
    GateHome : ARRAY[1..32] OF BOOL;
    LaneEyeBlocked : ARRAY[1..32] OF BOOL;
    EndEyeBlocked : BOOL;
    (* The holding registers are an input and two outputs. A VAR_IN_OUT may be copied back over a Modbus write. *)
    CommandBlock : ARRAY[20..39] OF WORD;
END_VAR
VAR_OUTPUT
    StatusBlock : ARRAY[0..19] OF WORD;
    ReturnTimes : ARRAY[40..71] OF WORD;
    Gate : ARRAY[1..32] OF BOOL;
    BeltMayRun : BOOL;
    StationFaults : WORD;  (* fault bits 0 to 15 *)
    StationFaults2 : WORD;  (* fault bits 16 to 31 *)
    StationIsSilent : BOOL;
END_VAR
VAR CONSTANT
    SLOTS : DINT := 128;
    HEARTBEAT_MS : DINT := 1000;
    TEST_FIRE_HOLD_MS : DINT := 500;
    HOME_GRACE_MS : DINT := 50;
    ARRIVAL_MS : DINT := 2000;
    SHARED_ARRIVAL_MS : DINT := 10000;  (* how long a result waits for the cartons behind it to arrive too *)
    STUCK_MS : DINT := 1000;  (* a gate that is out this long after its return time was stuck, not slow *)
    LONG_AGO_MS : DINT := 100000;
    SPARE_PART : DINT := 8;  (* a stroke may end early by one part in so many, and the carton has still gone *)
    SAMPLE_MS : DINT := 10;
    SHORTEST_WINDOW_MS : DINT := 20;
    LONG_WINDOW_MS : DINT := 500;
    NOISE_COUNTS : LREAL := 2.0;  (* how far a reading may be from the belt's true course *)
    NOISE_MS : LREAL := 2.0;
    GAP_MS : DINT := 24;  (* without a sample *)
    LONGEST_STALL_MS : DINT := 100;
    SLOWEST_SCAN_MS : DINT := 20;  (* for stalls to be told from acceleration *)
    JITTER_MS : DINT := 10;  (* a scan that comes later than this was stalled *)
    CREEPING : LREAL := 0.1;  (* under so many counts a ms, the encoder does not show a stall *)
    HIDDEN_STALL_MS : DINT := 60;
    KIND_DIVERT : DINT := 1;
    KIND_CANCEL : DINT := 2;
    KIND_FLUSH : DINT := 3;
    KIND_TEST_FIRE : DINT := 4;
    KIND_STOP : DINT := 5;
    WAITING : DINT := 0;
    FIRING : DINT := 1;
    TESTING : DINT := 2;
    ARRIVING : DINT := 3;
    FIRED : DINT := 1;
    ARRIVED : DINT := 2;
    LATE : DINT := 3;
    TOO_CLOSE : DINT := 4;
    LANE_FULL : DINT := 5;
    CANCELLED : DINT := 6;
    FLUSHED : DINT := 7;
    STOPPED : DINT := 8;
    REFUSED : DINT := 9;
    NOT_AT_EYE : DINT := 10;
    NOT_ARRIVED : DINT := 11;
    CUT_SHORT : DINT := 12;
    STOP_EMERGENCY : WORD := 16#02;
    STOP_GUARD : WORD := 16#04;
    STOP_JAM : WORD := 16#08;
    STOP_RAN_BACK : WORD := 16#10;
    STOP_GATE_STUCK : WORD := 16#20;
    STOP_ENCODER : WORD := 16#40;
END_VAR
VAR
    (* None of these may be retained: power-up must forget them. *)
    StopBits : WORD := 16#01;
    StopCount : DINT;
    StopLane : DINT;
    Session : DINT;
    Heartbeat : WORD;
    SilentMs : DINT;
    Accepted : DINT;
    Jobs : ARRAY[0..127] OF SorterJob;
    JobCount : DINT;
    ResultOf : ARRAY[0..127] OF DINT;  (* a ring *)
    Results : ARRAY[0..127] OF DINT;
    FirstResult : DINT;
    ResultCount : DINT;
    LastEncoder : UDINT;
    LastMs : UDINT;
    Past : ARRAY[0..63] OF UDINT;  (* samples of the encoder, the newest first *)
    PastMs : ARRAY[0..63] OF UDINT;
    PastCount : DINT;
    Speed : LREAL;  (* in counts a ms *)
    Slowest : LREAL;  (* its bounds *)
    Fastest : LREAL;
    IsAhead : BOOL;  (* of the clock: this may be the first scan after a stall *)
    IsCatchingUp : BOOL;  (* this scan came straight after the last one *)
    IsOffCourse : BOOL;  (* a jump, unless it is also ahead *)
    LeastAhead : LREAL;
    IsNextInDoubt : BOOL;
    Furthest : UDINT;
    Misses : DINT;
    WasReset : BOOL;
    EyeWasBlocked : ARRAY[1..32] OF BOOL;
    EyeHasChanged : ARRAY[1..32] OF BOOL;
    EyeChangedAt : ARRAY[1..32] OF UDINT;
    LaneEyeWasBlocked : ARRAY[1..32] OF BOOL;
    MovingMs : ARRAY[1..32] OF DINT;  (* how long the gate may still be on its way *)
    OffMs : ARRAY[1..32] OF DINT;  (* since its output dropped *)
    TimedUntilMs : ARRAY[1..32] OF DINT;  (* of OffMs, while its return is being timed *)
    HasStayedHome : ARRAY[1..32] OF BOOL;  (* through a whole stroke *)
    Awaited : ARRAY[1..32] OF DINT;  (* cartons that have reached the gate, and not yet the lane eye *)
    EyeLane : DINT;
    EyeCount : WORD;
    (* For one scan only *)
    ElapsedMs : DINT;
    CountedMs : DINT;
    AgeMs : DINT;
    WindowMs : DINT;
    GraceMs : DINT;
    Moved : DINT;
    Ahead : LREAL;
    Estimate : LREAL;
    Margin : LREAL;
    Block : ARRAY[0..19] OF WORD;
    Causes : WORD;
    Crc : WORD;
    Full : DWORD;
    Flags : WORD;
    ReachesGate : UDINT;
    LeavesGate : UDINT;
    WayHome : LREAL;
    ToLead : LREAL;
    ToTail : DINT;
    BlockedFor : DINT;
    Spare : DINT;
    Refusal : DINT;
    IsFlush : BOOL;
    IsFront : BOOL;
    IsOver : BOOL;
    IsOneMissing : BOOL;  (* a carton that has slipped back may take the place of the next *)
    Kind : DINT;
    Subject : DINT;
    Slip : DINT;
    Credited : DINT;
    Kept : DINT;
    i : DINT;
    n : DINT;
END_VAR

IF PastCount = 0 THEN
    LastMs := SorterAdd(ClockMs, -ScanMs);
    LastEncoder := Encoder;
    Furthest := Encoder;
    FOR n := 1 TO 32 DO
        OffMs[n] := LONG_AGO_MS;
    END_FOR;
END_IF;
ElapsedMs := SorterDiff(LastMs, ClockMs);
Moved := SorterDiff(LastEncoder, Encoder);
LastMs := ClockMs;
LastEncoder := Encoder;

(* After a stall, a runtime runs the missed scans back to back. If its clock counts scans, the encoder then seems to
   leap ahead, and to stand until the clock has caught up. After a real jump it runs on. *)
AgeMs := SorterDiff(PastMs[0], ClockMs);
IF PastCount >= 4 THEN
    Ahead := DINT_TO_LREAL(SorterDiff(Past[0], Encoder)) - Speed * DINT_TO_LREAL(AgeMs);
    IsCatchingUp := IsAhead AND DINT_TO_LREAL(Moved) <= 0.75 * Speed * DINT_TO_LREAL(ElapsedMs) + 1.0 AND Ahead <= LeastAhead + 1.0;
    IF IsAhead THEN
        IsAhead := IsCatchingUp AND Ahead > 1.0;
        LeastAhead := MIN(LeastAhead, Ahead);
    ELSE
        IsAhead := Ahead > NOISE_COUNTS + Speed * NOISE_MS;
        LeastAhead := Ahead;
    END_IF;
    IsAhead := IsAhead AND ScanMs <= SLOWEST_SCAN_MS AND AgeMs <= LONGEST_STALL_MS + ScanMs;
    IsAhead := IsAhead AND Speed > 0.0 AND Ahead <= DINT_TO_LREAL(JumpCounts) + Speed * DINT_TO_LREAL(LONGEST_STALL_MS);
    IF AgeMs > GAP_MS THEN
        (* The speed may have changed meanwhile. *)
        IsOffCourse := ABS(Ahead) > DINT_TO_LREAL(2 * JumpCounts);
    ELSE
        (* The travel of about the last 20 ms, less what the speed before that would give *)
        i := BOOL_TO_DINT(SorterDiff(PastMs[1], ClockMs) <= GAP_MS);
        Estimate := DINT_TO_LREAL(SorterDiff(Past[i + 2], Past[i])) / DINT_TO_LREAL(SorterDiff(PastMs[i + 2], PastMs[i]));
        Ahead := DINT_TO_LREAL(SorterDiff(Past[i], Encoder)) - Estimate * DINT_TO_LREAL(SorterDiff(PastMs[i], ClockMs));
        IsOffCourse := ABS(Ahead) > DINT_TO_LREAL(JumpCounts);
    END_IF;
END_IF;

(* The speed. Its window doubles for as long as it stays the same, so a coarse encoder is precise at a steady speed. *)
IF PastCount = 0 OR (NOT IsAhead AND AgeMs >= SAMPLE_MS) THEN
    WindowMs := 0;
    i := 1;
    WHILE i <= PastCount AND WindowMs < LONG_WINDOW_MS DO
        Estimate := DINT_TO_LREAL(SorterDiff(Past[i - 1], Encoder)) / DINT_TO_LREAL(SorterDiff(PastMs[i - 1], ClockMs));
        IF WindowMs >= SHORTEST_WINDOW_MS AND ABS(Estimate - Speed) * DINT_TO_LREAL(WindowMs) > NOISE_COUNTS + ABS(Estimate) THEN
            EXIT;
        END_IF;
        Speed := Estimate;
        WindowMs := SorterDiff(PastMs[i - 1], ClockMs);
        i := 2 * i;
    END_WHILE;
    Margin := (NOISE_COUNTS + 1.0 + ABS(Speed) * NOISE_MS) / DINT_TO_LREAL(MAX(WindowMs, SHORTEST_WINDOW_MS));
    Slowest := MAX(0.0, Speed - Margin);
    Fastest := MAX(0.0, Speed + Margin);
    FOR i := 63 TO 1 BY -1 DO
        Past[i] := Past[i - 1];
        PastMs[i] := PastMs[i - 1];
    END_FOR;
    Past[0] := Encoder;
    PastMs[0] := ClockMs;
    PastCount := MIN(PastCount + 1, 64);
END_IF;
(* A stall may have held an output back, so its time does not count against a gate. *)
CountedMs := SEL(IsCatchingUp, MIN(ElapsedMs, ScanMs + JITTER_MS), 0);
GraceMs := HOME_GRACE_MS + SEL(Speed < CREEPING, 0, HIDDEN_STALL_MS);

(* 1. Reset, on the button's rising edge, so that a button that is held or stuck resets nothing *)
IF ResetButton AND NOT WasReset AND NOT EmergencyStop AND NOT GuardOpen AND StopBits <> 0 THEN
    StopBits := 0;
    StopLane := 0;
    Misses := 0;
    IsNextInDoubt := FALSE;
    Furthest := Encoder;
    FOR n := 1 TO 32 DO
        EyeWasBlocked[n] := FALSE;
        EyeHasChanged[n] := FALSE;
    END_FOR;
END_IF;
WasReset := ResetButton;

(* 2. Causes for a stop *)
Causes := 0;
IF SorterDiff(Furthest, Encoder) > 0 THEN
    Furthest := Encoder;
END_IF;
IF EmergencyStop THEN
    Causes := Causes OR STOP_EMERGENCY;
END_IF;
IF GuardOpen THEN
    Causes := Causes OR STOP_GUARD;
END_IF;
IF SorterDiff(Encoder, Furthest) > RunBackCounts THEN
    Causes := Causes OR STOP_RAN_BACK;
END_IF;
IF IsOffCourse AND NOT IsAhead THEN
    Causes := Causes OR STOP_ENCODER;
END_IF;
IF Misses >= 3 THEN
    Causes := Causes OR STOP_JAM;
END_IF;

(* 3. Sensors *)
n := 1;
WHILE n <= Lanes DO
    (* The photo-eye before the gate. An edge passed it at some moment since the last scan. *)
    IF EyeCounts[n] > 0 AND EyeBlocked[n] <> EyeWasBlocked[n] THEN
        IF EyeBlocked[n] THEN
            ReachesGate := SorterAdd(Encoder, EyeCounts[n]);
            LeavesGate := SorterAdd(EyeChangedAt[n], EyeCounts[n] + GateCounts[n]);
            EyeLane := n;
            EyeCount := UDINT_TO_WORD(SorterAdd(ReachesGate, GateCounts[n] / 2));
            i := 0;
            WHILE i < JobCount DO
                Slip := SorterDiff(Jobs[i].Lead, ReachesGate);
                IF Jobs[i].Lane = n AND Jobs[i].Slip >= 0 THEN
                    (* This is what follows it. *)
                    Jobs[i].IsAtEye := FALSE;
                    IF SorterDiff(ReachesGate, Jobs[i].ClearUntil) > -Moved THEN
                        Jobs[i].ClearUntil := SorterAdd(ReachesGate, -Moved);
                    END_IF;
                ELSIF Jobs[i].Lane = n AND Jobs[i].State = WAITING AND Slip >= 0 AND Slip - Moved <= SlipCounts THEN
                    Jobs[i].Slip := MIN(Slip, SlipCounts);
                    Jobs[i].IsAtEye := TRUE;
                    IF EyeHasChanged[n] AND SorterDiff(Jobs[i].ClearFrom, LeavesGate) > 0 THEN
                        Jobs[i].ClearFrom := LeavesGate;
                    END_IF;
                END_IF;
                i := i + 1;
            END_WHILE;
        END_IF;
        EyeWasBlocked[n] := EyeBlocked[n];
        EyeHasChanged[n] := TRUE;
        EyeChangedAt[n] := Encoder;
    END_IF;
    IF EyeWasBlocked[n] THEN
        BlockedFor := SorterDiff(EyeChangedAt[n], Encoder);
        IsOver := BlockedFor > JamCounts;
        i := 0;
        WHILE i < JobCount DO
            IF Jobs[i].Lane = n AND Jobs[i].IsAtEye THEN
                (* Longer than the carton: two have run together, and either may be in front. *)
                IF BlockedFor > SorterDiff(Jobs[i].Lead, Jobs[i].Tail) - GateCounts[n] + SlipCounts / 2 THEN
                    Jobs[i].IsInDoubt := TRUE;
                    IsOver := IsOver OR Jobs[i].State <> WAITING;
                END_IF;
            END_IF;
            i := i + 1;
        END_WHILE;
        IF IsOver THEN
            Causes := Causes OR STOP_JAM;
            StopLane := SEL(StopLane = 0, StopLane, n);
        END_IF;
    END_IF;

    (* The home switch *)
    MovingMs[n] := MAX(-1, MovingMs[n] - CountedMs);
    OffMs[n] := SEL(Gate[n], MIN(OffMs[n] + ElapsedMs, LONG_AGO_MS), 0);
    IF HasStayedHome[n] OR (HasHomeSwitch[n] AND GateHome[n] = Gate[n] AND MovingMs[n] < 0) THEN
        Causes := Causes OR STOP_GATE_STUCK;
        StopLane := SEL(StopLane = 0, StopLane, n);
    END_IF;
    HasStayedHome[n] := FALSE;
    IF Gate[n] OR CountedMs < ElapsedMs OR (IsAhead AND GateHome[n]) OR OffMs[n] > TimedUntilMs[n] THEN
        TimedUntilMs[n] := 0;
    ELSIF TimedUntilMs[n] > 0 AND GateHome[n] THEN
        TimedUntilMs[n] := 0;
        ReturnTimes[39 + n] := DINT_TO_WORD(MIN(MAX(1, OffMs[n]), 65535));
    END_IF;

    (* The eye in the lane *)
    IsFront := HasLaneEye[n] AND LaneEyeBlocked[n] AND NOT LaneEyeWasBlocked[n];
    LaneEyeWasBlocked[n] := LaneEyeBlocked[n];
    Awaited[n] := 0;
    Credited := -1;
    i := 0;
    WHILE HasLaneEye[n] AND i < JobCount DO
        IF Jobs[i].Lane = n AND (Jobs[i].State = FIRING OR Jobs[i].State = ARRIVING) THEN
            IF NOT Jobs[i].HasArrived AND SorterDiff(Encoder, Jobs[i].Lead) <= 0 THEN
                IF IsFront AND Credited < 0 THEN
                    Credited := i;
                ELSE
                    Awaited[n] := Awaited[n] + 1;
                END_IF;
            END_IF;
        END_IF;
        i := i + 1;
    END_WHILE;
    IF Credited >= 0 THEN
        Jobs[Credited].HasArrived := TRUE;
        Jobs[Credited].SharesArrival := Awaited[n] > 0;
    ELSIF IsFront AND OffMs[n] > ARRIVAL_MS AND Slowest > 0.0 AND NOT HasHomeSwitch[n] THEN
        (* No carton was sent there. *)
        Causes := Causes OR STOP_GATE_STUCK;
        StopLane := SEL(StopLane = 0, StopLane, n);
    END_IF;
    n := n + 1;
END_WHILE;

(* 4. The command block. It is copied first, since Modbus may write to it at any moment. *)
Crc := 16#FFFF;
FOR i := 0 TO 19 DO
    Block[i] := CommandBlock[20 + i];
    Crc := Crc XOR Block[i];
    FOR n := 1 TO 16 DO
        IF (Crc AND 16#8000) <> 0 THEN
            Crc := SHL(Crc, 1) XOR 16#1021;
        ELSE
            Crc := SHL(Crc, 1);
        END_IF;
    END_FOR;
END_FOR;
SilentMs := MIN(SilentMs + ElapsedMs, HEARTBEAT_MS + 1);
IsFlush := FALSE;
IF Crc = 0 AND WORD_TO_DINT(Block[0]) <> Session AND Block[4] = 0 THEN
    (* A gate that is out finishes its stroke, but no one is left to tell. *)
    FOR i := 0 TO 127 DO
        Jobs[i].Number := 0;
    END_FOR;
    IsFlush := TRUE;
    ResultCount := 0;
    Session := WORD_TO_DINT(Block[0]);
    Accepted := 0;
END_IF;
IF Crc = 0 AND WORD_TO_DINT(Block[0]) = Session AND Session <> 0 THEN
    StationFaults := Block[3];
    StationFaults2 := Block[18];
    IF Block[1] <> Heartbeat THEN
        Heartbeat := Block[1];
        SilentMs := 0;
    END_IF;
    IF ResultCount > 0 AND ResultOf[FirstResult] = WORD_TO_DINT(Block[2]) THEN
        FirstResult := (FirstResult + 1) MOD SLOTS;
        ResultCount := ResultCount - 1;
    END_IF;
    Kind := WORD_TO_DINT(Block[5]);
    Subject := WORD_TO_DINT(Block[6]);
    IF WORD_TO_DINT(Block[4]) = Accepted MOD 65535 + 1 THEN
        IF Kind = KIND_CANCEL THEN
            Accepted := WORD_TO_DINT(Block[4]);
            FOR i := 0 TO 127 DO
                IF i < JobCount AND Jobs[i].Number = Subject AND Jobs[i].State = WAITING THEN
                    Jobs[i].Result := CANCELLED;
                END_IF;
            END_FOR;
        ELSIF Kind = KIND_FLUSH THEN
            Accepted := WORD_TO_DINT(Block[4]);
            IsFlush := TRUE;
        ELSIF Kind = KIND_STOP THEN
            Accepted := WORD_TO_DINT(Block[4]);
            Causes := Causes OR SEL(Block[6] = STOP_JAM, STOP_ENCODER, STOP_JAM);
        ELSIF JobCount + ResultCount < SLOTS THEN
            Accepted := WORD_TO_DINT(Block[4]);
            i := JobCount;
            JobCount := JobCount + 1;
            Jobs[i].Number := Accepted;
            Jobs[i].Lane := Subject;
            Jobs[i].StrokeMs := WORD_TO_DINT(Block[8]);
            Jobs[i].ReturnMs := WORD_TO_DINT(Block[9]);
            Jobs[i].ClearFrom := SorterJoin(Block[10], Block[11]);
            Jobs[i].Lead := SorterJoin(Block[12], Block[13]);
            Jobs[i].Tail := SorterJoin(Block[14], Block[15]);
            Jobs[i].ClearUntil := SorterJoin(Block[16], Block[17]);
            Jobs[i].State := WAITING;
            Jobs[i].Slip := -1;
            Jobs[i].IsAtEye := FALSE;
            Jobs[i].IsInDoubt := IsNextInDoubt;
            IsNextInDoubt := FALSE;
            Jobs[i].HasArrived := FALSE;
            Jobs[i].SharesArrival := FALSE;
            Jobs[i].Result := 0;
            IF (StopBits OR Causes) <> 0 OR WORD_TO_DINT(Block[7]) <> StopCount THEN
                Jobs[i].Result := STOPPED;
            ELSIF Subject < 1 OR Subject > Lanes OR Kind <> SEL(MaintenanceKey, KIND_DIVERT, KIND_TEST_FIRE) THEN
                Jobs[i].Result := REFUSED;
            ELSIF Kind = KIND_TEST_FIRE THEN
                Jobs[i].State := TESTING;
                Jobs[i].SinceMs := ClockMs;
                MovingMs[Subject] := Jobs[i].StrokeMs + GraceMs;
            END_IF;
        END_IF;
    END_IF;
END_IF;
StationIsSilent := SilentMs > HEARTBEAT_MS;
IF Causes <> 0 AND StopBits = 0 THEN
    StopCount := (StopCount + 1) MOD 65536;
END_IF;
StopBits := StopBits OR Causes;

(* 5. The state table *)
IsOneMissing := FALSE;
i := 0;
WHILE i < JobCount DO
    n := Jobs[i].Lane;
    WayHome := Fastest * DINT_TO_LREAL(Jobs[i].ReturnMs + ScanMs);
    ToLead := DINT_TO_LREAL(SorterDiff(Encoder, Jobs[i].Lead));
    ToTail := SorterDiff(Encoder, SorterAdd(Jobs[i].Tail, MAX(0, Jobs[i].Slip)));
    Spare := MAX(0, SorterDiff(Jobs[i].Lead, Jobs[i].Tail)) / SPARE_PART;
    IF Jobs[i].Result = 0 AND Jobs[i].State = WAITING THEN
        Jobs[i].IsInDoubt := Jobs[i].IsInDoubt OR IsOneMissing;
        IsOneMissing := FALSE;
        IF StopBits <> 0 THEN
            Jobs[i].Result := STOPPED;
        ELSIF IsFlush OR StationIsSilent THEN
            Jobs[i].Result := FLUSHED;
        ELSIF NOT IsOffCourse AND ToLead <= Fastest * DINT_TO_LREAL(Jobs[i].StrokeMs + ScanMs) THEN
            IF MaintenanceKey THEN
                Refusal := REFUSED;
            ELSIF Jobs[i].IsInDoubt OR (EyeCounts[n] > 0 AND Jobs[i].Slip < 0) THEN
                Refusal := NOT_AT_EYE;
            ELSIF LaneFull[n] THEN
                Refusal := LANE_FULL;
            ELSIF SorterDiff(Encoder, Jobs[i].ClearFrom) > 0 THEN
                Refusal := TOO_CLOSE;
            ELSIF DINT_TO_LREAL(SorterDiff(Jobs[i].Tail, Jobs[i].ClearUntil) - MAX(0, Jobs[i].Slip - Spare)) < WayHome THEN
                Refusal := TOO_CLOSE;
            ELSE
                Refusal := 0;
            END_IF;
            IF ToLead + 1.0 < Slowest * (DINT_TO_LREAL(2 * Jobs[i].StrokeMs - ScanMs) / 2.0) THEN
                Jobs[i].Result := LATE;
            ELSIF Refusal = 0 THEN
                Jobs[i].State := FIRING;
                MovingMs[n] := Jobs[i].StrokeMs + GraceMs;
                Misses := 0;
            ELSIF ToLead <= Slowest * DINT_TO_LREAL(Jobs[i].StrokeMs + ScanMs) THEN
                (* Until now, there may still have been time. *)
                Jobs[i].Result := Refusal;
                IF Refusal = NOT_AT_EYE AND EyeCounts[n] > 0 AND Jobs[i].Slip < 0 THEN
                    Misses := Misses + 1;
                    IsOneMissing := NOT EyeWasBlocked[n];
                END_IF;
            END_IF;
        END_IF;
    ELSIF Jobs[i].Result = 0 AND Jobs[i].State = ARRIVING THEN
        IF Jobs[i].HasArrived AND NOT (Jobs[i].SharesArrival AND Awaited[n] > 0) THEN
            Jobs[i].Result := ARRIVED;
        ELSIF StopBits <> 0 THEN
            Jobs[i].Result := CUT_SHORT;
        ELSIF SorterDiff(Jobs[i].SinceMs, ClockMs) >= SEL(Jobs[i].HasArrived, ARRIVAL_MS, SHARED_ARRIVAL_MS) THEN
            Jobs[i].Result := SEL(Jobs[i].HasArrived, NOT_ARRIVED, FIRED);
        END_IF;
    ELSIF Jobs[i].Result = 0 THEN
        IF Jobs[i].State = TESTING THEN
            IsOver := SorterDiff(Jobs[i].SinceMs, ClockMs) >= Jobs[i].StrokeMs + TEST_FIRE_HOLD_MS;
        ELSE
            IsOver := ToTail <= 0 OR DINT_TO_LREAL(SorterDiff(Encoder, Jobs[i].ClearUntil)) <= WayHome;
        END_IF;
        IF StopBits <> 0 OR (IsOver AND NOT IsOffCourse) THEN
            IF StopBits <> 0 OR (Jobs[i].State = FIRING AND ToTail > Spare) THEN
                (* Such a gate may not have gone all the way out, so its return is not timed. *)
                Jobs[i].Result := CUT_SHORT;
            ELSIF HasHomeSwitch[n] AND GateHome[n] THEN
                HasStayedHome[n] := TRUE;
                Jobs[i].Result := CUT_SHORT;
            ELSE
                TimedUntilMs[n] := SEL(HasHomeSwitch[n], 0, Jobs[i].ReturnMs + STUCK_MS);
                Jobs[i].Result := SEL(Jobs[i].State = FIRING AND HasLaneEye[n], FIRED, 0);
            END_IF;
            Jobs[i].State := ARRIVING;
            Jobs[i].SinceMs := ClockMs;
            MovingMs[n] := Jobs[i].ReturnMs + GraceMs;
        END_IF;
    END_IF;
    i := i + 1;
END_WHILE;
IsNextInDoubt := IsNextInDoubt OR IsOneMissing;

FOR n := 1 TO 32 DO
    Gate[n] := FALSE;
END_FOR;
Kept := 0;
i := 0;
WHILE i < JobCount DO
    IF (Jobs[i].Result = NOT_ARRIVED OR Jobs[i].Result = CUT_SHORT) AND NOT Jobs[i].HasArrived THEN
        (* The one that is missing may be any of these. *)
        FOR n := 0 TO 127 DO
            IF Jobs[n].Lane = Jobs[i].Lane AND Jobs[n].SharesArrival THEN
                Jobs[n].HasArrived := FALSE;
            END_IF;
        END_FOR;
    END_IF;
    IF Jobs[i].Result = 0 THEN
        IF Jobs[i].State = FIRING OR Jobs[i].State = TESTING THEN
            Gate[Jobs[i].Lane] := TRUE;
        END_IF;
        Jobs[Kept] := Jobs[i];
        Kept := Kept + 1;
    ELSIF Jobs[i].Number <> 0 THEN
        ResultOf[(FirstResult + ResultCount) MOD SLOTS] := Jobs[i].Number;
        Results[(FirstResult + ResultCount) MOD SLOTS] := Jobs[i].Result;
        ResultCount := ResultCount + 1;
    END_IF;
    i := i + 1;
END_WHILE;
JobCount := Kept;
BeltMayRun := StopBits = 0;

(* 6. The status block *)
Full := 0;
Flags := 16#34;
n := 1;
WHILE n <= Lanes DO
    IF EyeCounts[n] <= 0 OR NOT HasHomeSwitch[n] THEN
        Flags := Flags AND 16#FFEF;
    END_IF;
    IF NOT HasLaneEye[n] THEN
        Flags := Flags AND 16#FFDF;
    END_IF;
    IF HasHomeSwitch[n] THEN
        Flags := Flags OR 16#80;
    END_IF;
    IF LaneFull[n] THEN
        Full := Full OR SHL(DWORD#1, n - 1);
    END_IF;
    n := n + 1;
END_WHILE;
StatusBlock[0] := 16#534F;
StatusBlock[1] := 1;
StatusBlock[2] := 16#1234;
StatusBlock[3] := 16#5678;
StatusBlock[4] := DINT_TO_WORD(Session);
(* The station places the belt by the clock and the encoder, so it is shown no pair that may be out of step. *)
IF NOT IsAhead THEN
    StatusBlock[5] := UDINT_TO_WORD(ClockMs);
    StatusBlock[6] := DWORD_TO_WORD(SHR(UDINT_TO_DWORD(Encoder), 16));
    StatusBlock[7] := UDINT_TO_WORD(Encoder);
END_IF;
StatusBlock[8] := DINT_TO_WORD(Accepted);
StatusBlock[9] := DINT_TO_WORD(SLOTS - JobCount - ResultCount);
StatusBlock[10] := StopBits;
StatusBlock[11] := DINT_TO_WORD(StopCount);
Flags := Flags OR SHL(BOOL_TO_WORD(HasEndEye), 3) OR SHL(BOOL_TO_WORD(HasEndEye AND EndEyeBlocked), 6);
StatusBlock[12] := Flags OR BOOL_TO_WORD(MaintenanceKey) OR SHL(BOOL_TO_WORD(StationIsSilent), 1);
StatusBlock[13] := DWORD_TO_WORD(SHR(Full, 16));
StatusBlock[14] := DWORD_TO_WORD(Full);
StatusBlock[15] := DINT_TO_WORD(SEL(ResultCount > 0, 0, ResultOf[FirstResult]));
StatusBlock[16] := DINT_TO_WORD(SEL(ResultCount > 0, 0, Results[FirstResult]));
StatusBlock[17] := DINT_TO_WORD(StopLane);
StatusBlock[18] := DINT_TO_WORD(EyeLane);
StatusBlock[19] := EyeCount;
END_FUNCTION_BLOCK
